from narya.testing.sample.command import main

main()
