from beam_nb.cli.main import main

main()
