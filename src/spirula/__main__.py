"""`python -m spirula` is the `spirula` command."""

from spirula.cli.main import main

raise SystemExit(main())
