from watchdog.cli.main import main

main(prog_name="gpu-watchdog")
