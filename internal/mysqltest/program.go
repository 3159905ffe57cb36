package mysqltest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A program is an installed server binary.
type program struct {
	path    string
	version string // what --version prints
	cache   string // this project's folder in the user's cache
}

// findProgram looks at $MYSQLD, then at what scripts/install-server put in the
// user's cache, then on PATH and where packages install servers.
func findProgram() (program, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return program{}, err
	}
	cache = filepath.Join(cache, "shardmysql")
	candidates := []string{filepath.Join(cache, "mysql84", "bin", "mysqld")}
	for _, dir := range []string{"", "/usr/sbin", "/usr/libexec", "/usr/local/mysql/bin", "/opt/homebrew/bin"} {
		candidates = append(candidates, filepath.Join(dir, "mysqld"), filepath.Join(dir, "mariadbd"))
	}
	missing := errors.New("no MySQL or MariaDB server found: run `make server`, or set MYSQLD to a mysqld or mariadbd")
	if chosen := os.Getenv("MYSQLD"); chosen != "" {
		candidates, missing = []string{chosen}, fmt.Errorf("MYSQLD=%s is not a program: set it to a mysqld or mariadbd", chosen)
	}
	for _, candidate := range candidates {
		path, err := exec.LookPath(candidate)
		if err != nil {
			continue
		}
		version, err := exec.Command(path, "--version").Output()
		if err != nil {
			return program{}, fmt.Errorf("%s --version: %w", path, err)
		}
		return program{path, string(version), cache}, nil
	}
	return program{}, missing
}

func (p program) mariaDB() bool { return strings.Contains(p.version, "MariaDB") }

// storageFlags shape the data directory, so initialising and serving share them.
// Nothing is synced: a killed server loses nothing that the kernel already holds.
func (p program) storageFlags() []string {
	flags := []string{"--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=0"}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	if p.mariaDB() {
		return append(flags, "--innodb-log-file-size=16M", "--debug-no-sync")
	}
	return append(flags, "--innodb-redo-log-capacity=16M")
}

// template returns an initialised data directory to copy, made once per version.
func (p program) template() (string, error) {
	dir := filepath.Join(p.cache, fmt.Sprintf("data-%.8x", sha256.Sum256(fmt.Append(nil, p.version, p.storageFlags()))))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(p.cache, 0o700); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(p.cache, "init-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	data := filepath.Join(scratch, "data")
	command, flags := p.path, []string{"--initialize-insecure"}
	if p.mariaDB() {
		command, flags = p.installer(), []string{"--auth-root-authentication-method=normal", "--skip-test-db"}
	}
	flags = slices.Concat([]string{"--no-defaults", "--datadir=" + data, "--tmpdir=" + scratch}, p.storageFlags(), flags)
	if out, err := exec.Command(command, flags...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("initialising a data directory with %s: %w\n%s", command, err, out)
	}
	// The rename publishes it whole. It fails where another process was first.
	if err := os.Rename(data, dir); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return dir, nil
}

// installer is the mariadb-install-db that came with the server, or else PATH's.
func (p program) installer() string {
	const name = "mariadb-install-db"
	if path, err := exec.LookPath(filepath.Join(filepath.Dir(p.path), "..", "bin", name)); err == nil {
		return path
	}
	return name
}
