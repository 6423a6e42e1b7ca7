# Many short processes, some with threads, in a repository made in the current directory.
set -eu
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
git init -q -b main .
for n in 1 2 3; do seq "${n}00" >"file$n"; done
git add file1 file2 file3
git -c user.name=test -c user.email=test@example.invalid commit -q -m "Add files"
git grep --threads=2 -c 7
git -c pack.threads=2 repack -adq
git rev-parse 'HEAD^{tree}'
