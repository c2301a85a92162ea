from torchtare.cli.main import main

main()
