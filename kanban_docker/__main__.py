from kanban_docker.cli.main import main

main()
