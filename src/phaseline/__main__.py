from phaseline.cli.main import main

main()
