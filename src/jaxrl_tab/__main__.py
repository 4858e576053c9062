"""`python -m jaxrl_tab` is `jaxrl-tab`."""

from jaxrl_tab.cli import main

if __name__ == "__main__":
    main()
