from sizetool.cli.main import main

main()
