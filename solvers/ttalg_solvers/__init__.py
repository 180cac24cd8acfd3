"""The built-in solvers, which reach ttalg through its entry points like any other plugin."""
