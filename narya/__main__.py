from narya.cli import main

main()
