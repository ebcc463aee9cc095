from hive_nb.cli.main import main

raise SystemExit(main())
