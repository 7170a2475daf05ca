"""python -m stoker.cli"""

from stoker.cli.main import main

main(prog_name="stoker")
