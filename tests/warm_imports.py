"""Preloaded by a fork server, so that each process that a test kills starts at once."""

from helpers import model
from scripted import Server, submit

from unstuck.litellm_loader import litellm

server = Server([submit()])
# litellm imports much on its first call.
litellm().completion(**model(server).client.options, messages=[{"role": "user", "content": "x"}])
server.close()
