package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/eksflow/eksflow/internal/sandbox/control"
	"github.com/eksflow/eksflow/internal/sandbox/eks"
)

const (
	lockFile = "sandbox.lock"
	stateDir = "state"
)

// lockDir locks the folder and clears what an earlier sandbox left in it.
func (s *sandbox) lockDir() (err error) {
	// Child processes run in other folders, so paths must be absolute.
	if s.Dir, err = filepath.Abs(s.Dir); err != nil {
		return err
	}
	if s.Tools, err = filepath.Abs(s.Tools); err != nil {
		return err
	}
	s.statePath = filepath.Join(s.Dir, stateDir)
	if err := errors.Join(s.checkTools(), s.checkOwnership()); err != nil {
		return err
	}
	if err := os.MkdirAll(s.Dir, 0o750); err != nil {
		return err
	}
	lock, err := os.OpenFile(filepath.Join(s.Dir, lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, lock.Close)
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another sandbox runs in %s; stop it, or choose another --dir (%w)", s.Dir, err)
	}
	return errors.Join(s.removeEnv(), os.RemoveAll(s.statePath), os.Mkdir(s.statePath, 0o700))
}

// checkOwnership refuses to replace files in a folder where no sandbox has run.
func (s *sandbox) checkOwnership() error {
	exists := func(name string) bool {
		_, err := os.Lstat(filepath.Join(s.Dir, name))
		return err == nil
	}
	for _, name := range []string{control.EnvFile, stateDir} {
		if exists(name) && !exists(lockFile) {
			return fmt.Errorf("%s was not made by a sandbox, and would be replaced; choose another --dir",
				filepath.Join(s.Dir, name))
		}
	}
	return nil
}

func (s *sandbox) checkTools() error {
	for _, name := range []string{"temporal", "moto_server"} {
		if _, err := os.Stat(filepath.Join(s.Tools, "bin", name)); err != nil {
			return fmt.Errorf("%s is not installed (%w); run `make tools`, or name the tools folder with --tools or "+
				"EKSFLOW_TOOLS", name, err)
		}
	}
	return nil
}

// writeEnv writes the env file atomically, since its existence means that the sandbox is ready.
func (s *sandbox) writeEnv() error {
	var text strings.Builder
	for _, setting := range [][2]string{
		{"AWS_ENDPOINT_URL", s.endpoint},
		{"AWS_ACCESS_KEY_ID", s.user.AccessKeyID},
		{"AWS_SECRET_ACCESS_KEY", s.user.SecretAccessKey},
		{"AWS_REGION", eks.DefaultRegion},
		{"AWS_EC2_METADATA_DISABLED", "true"},
		{"TEMPORAL_ADDRESS", s.temporal.ports[0].Addr()},
		{"EKSFLOW_UI_URL", s.uiURL()},
	} {
		fmt.Fprintf(&text, "export %s=%s\n", setting[0], setting[1])
	}
	tempFile := filepath.Join(s.statePath, control.EnvFile)
	if err := os.WriteFile(tempFile, []byte(text.String()), 0o600); err != nil {
		return err
	}
	s.closers = append(s.closers, s.removeEnv)
	return os.Rename(tempFile, filepath.Join(s.Dir, control.EnvFile))
}

func (s *sandbox) removeEnv() error {
	if err := os.Remove(filepath.Join(s.Dir, control.EnvFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

var shellSafe = regexp.MustCompile(`^[\w./-]+$`)

func shellQuote(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
