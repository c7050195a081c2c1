from hpe_jax.cli import main

main()
