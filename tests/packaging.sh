#!/bin/sh
# Install Narya from a wheel and from a git URL, and run each away from the checkout.
set -eu
checkout=$PWD
cd "$1"
python -m build --wheel --outdir dist "$checkout" >/dev/null
for source in dist/*.whl "git+file://$checkout"; do
    python -m venv --clear venv
    venv/bin/pip install --quiet "$source"
    venv/bin/narya demo | tee demo.txt
    grep -q '^working  *connected' demo.txt
    grep -q '^silent  *down' demo.txt
    grep -q '^missing  *down' demo.txt
done
