from tngraph.cli import main

raise SystemExit(main())
