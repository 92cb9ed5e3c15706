def delays(first, ceiling, tries):
    waits = []
    wait = first
    for _ in range(tries):
        waits.append(min(wait, ceiling))
        wait += 2
    return waits
