from mtrl_ros.cli.main import main

main()
