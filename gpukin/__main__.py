"""`python -m gpukin`."""

from gpukin.cli.main import main

main()
