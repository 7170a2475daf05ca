from stoker_lab.cli import main

main(prog_name="stoker-lab")
