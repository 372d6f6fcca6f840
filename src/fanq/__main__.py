from fanq.broker.cli import main

main()
