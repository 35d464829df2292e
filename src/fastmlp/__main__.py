from fastmlp.cli import main

main()
