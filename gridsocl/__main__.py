import sys

from gridsocl.cli import main

sys.exit(main())
