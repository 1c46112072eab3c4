from oddsaudit.cli import main

main()
