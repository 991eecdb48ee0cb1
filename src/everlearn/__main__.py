from everlearn.cli.main import main

main()
