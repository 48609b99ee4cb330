from dmspark.cli import main

main()
