"""`python -m verifier_ledger`, the same as the `verifier-ledger` command."""

from verifier_ledger.cli import main

if __name__ == "__main__":
    main()
