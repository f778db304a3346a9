from bitsweep.cli.app import main

main()
