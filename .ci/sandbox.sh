# Sourced by the packaging checks. Moves to a scratch folder outside the checkout, which holds
#   source/  a clone of the last commit;
#   env/     a virtual environment that borrows the core dependencies from .venv, and nothing else.
set -euo pipefail
unset PYTHONPATH
root=$PWD
tools=$root/.venv/bin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$tools/python" .ci/dependencies.py lend "$scratch/core"
cd "$scratch"
git clone --quiet "$root" source
"$tools/python" -m venv --without-pip env
site=$(env/bin/python -c 'import site; print(site.getsitepackages()[0])')
echo "import site; site.addsitedir('$scratch/core')" >"$site/core.pth"

# quietly COMMAND...: show its output only if it fails.
quietly() {
    "$@" >"$scratch/output" 2>&1 || { cat "$scratch/output" >&2; exit 1; }
}

pip() {
    quietly "$tools/python" -m pip --python "$scratch/env/bin/python" "$@"
}

# check_files DIR: every tracked file of the package is in DIR, as a real file.
check_files() {
    git -C source ls-files ioc_imitation | while read -r file; do
        [[ -f $1/$file && ! -L $1/$file ]] || { echo "$file is not installed as a real file in $1" >&2; exit 1; }
    done
}

# check_demo EXECUTABLE: it runs the demo in an empty folder.
check_demo() (
    cd "$(mktemp -d -p "$scratch")"
    quietly "$1" demo --out result
    for file in expert.csv cost.json mimic.csv scene.html; do
        [[ -s result/$file ]] || { echo "$1 demo did not write $file" >&2; exit 1; }
    done
)
