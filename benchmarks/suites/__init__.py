"""One module a suite. Each has ``run(only)``, which yields a dict for each row of its table."""
