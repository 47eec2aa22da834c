"""What each command takes. It imports its code only when it runs, so that `--help` stays quick."""
