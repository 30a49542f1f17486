"""Where rows come from: files, and the records that a program holds."""
