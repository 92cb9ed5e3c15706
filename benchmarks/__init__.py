"""Speed, as ratios to plain baselines that are measured in the same run."""
