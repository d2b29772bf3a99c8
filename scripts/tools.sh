# Source this from the repository's root. It installs the servers and Python packages that the scripts use, once, and
# puts them on the PATH. It needs python3, npm and micromamba.
tools="${XDG_CACHE_HOME:-$HOME/.cache}/inlet/tools"

if ! cmp -s scripts/requirements.txt "$tools/requirements.txt"; then
    python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet --requirement scripts/requirements.txt
    cp scripts/requirements.txt "$tools/requirements.txt"
fi
# It asks for the full PySpark, which would overwrite the client.
"$tools/python/bin/pip" show --quiet delta-spark 2>/dev/null ||
    "$tools/python/bin/pip" install --quiet --no-deps delta-spark==4.4.1
[ -x "$tools/minio/bin/mc" ] ||
    micromamba create --quiet --yes --prefix "$tools/minio" --channel conda-forge minio-server minio-client
[ -x "$tools/seaweedfs/bin/weed" ] ||
    micromamba create --quiet --yes --prefix "$tools/seaweedfs" --channel conda-forge seaweedfs
[ -x "$tools/strace/bin/strace" ] || micromamba create --quiet --yes --prefix "$tools/strace" --channel conda-forge strace
[ -x "$tools/actionlint/bin/actionlint" ] ||
    micromamba create --quiet --yes --prefix "$tools/actionlint" --channel conda-forge actionlint
[ -x "$tools/unity/bin/uc-server" ] ||
    env -u CARGO_TARGET_DIR cargo install olai-uc-server@0.0.11 --quiet --features bin --locked --debug \
        --config profile.dev.debug=false --root "$tools/unity"
[ -x "$tools/azurite/node_modules/.bin/azurite-blob" ] ||
    npm install --silent --no-audit --no-fund --prefix "$tools/azurite" azurite@3.37.0

export PATH="$tools/python/bin:$tools/minio/bin:$tools/seaweedfs/bin:$tools/strace/bin:$PATH"
export PATH="$tools/actionlint/bin:$tools/unity/bin:$tools/azurite/node_modules/.bin:$PATH"
