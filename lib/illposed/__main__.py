"""`python -m illposed`, which is also how torchrun and accelerate start the command."""

from illposed.cli import main

main()
