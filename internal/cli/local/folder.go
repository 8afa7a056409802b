// Package local runs a Temporal dev server and workers in the background, for
// a single user who has no Temporal server.
//
// Each background process holds a file lock for as long as it lives, so nothing
// depends on a parent process: any command can tell what is running, and start
// what is not. The supervisor only stops them all when they are idle.
package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
)

// format is the version of the names and contents of the folder's files. It is raised with the history format too, so
// that a worker of an earlier release is replaced. Older states are read as they are, and saved in the current format.
const format = 6

const (
	stateFile = "state.json"
	// cliConfigFile holds the temporal CLI's settings for the server.
	cliConfigFile = "temporal.toml"
	// commandsLock is held shared by running commands, and exclusively while the supervisor checks or stops processes.
	commandsLock = "commands.lock"
	// startLock lets one command at a time start processes and write the state.
	startLock = "start.lock"
)

// Folder holds the database, the locks and the logs.
type Folder string

// state is the content of state.json. It is written by the command that starts a process.
type state struct {
	Format int `json:"format"`
	// Socket is set for a server in a network namespace, and Port for any other.
	Socket string `json:"socket,omitempty"`
	Port   int    `json:"port,omitempty"`
	UIPort int    `json:"uiPort,omitempty"`
	// Workers are keyed by AWS account.
	Workers map[string]workerState `json:"workers,omitempty"`
}

// address returns the server's address for a Temporal client, or "" if no server was ever started.
func (s state) address() string {
	switch {
	case s.Socket != "":
		return (&url.URL{Scheme: "unix", Path: s.Socket}).String()
	case s.Port != 0:
		return loopback(s.Port)
	}
	return ""
}

// DefaultFolder returns eksflow's folder under the user's XDG state directory.
func DefaultFolder() (Folder, error) {
	base := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("find the state folder: %w; set XDG_STATE_HOME", err)
		}
		base = filepath.Join(home, ".local", "state")
	}
	return Folder(filepath.Join(base, "eksflow", "local")), nil
}

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

func (f Folder) create() error {
	err := os.MkdirAll(string(f), 0o700)
	if err == nil {
		err = os.Chmod(string(f), 0o700)
	}
	if err != nil {
		return fmt.Errorf("create the state folder: %w; set XDG_STATE_HOME to a folder of your own", err)
	}
	return nil
}

func (f Folder) load() (state, error) {
	path := f.path(stateFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return state{Format: format, Workers: map[string]workerState{}}, nil
	}
	var s state
	if err != nil {
		return s, err
	}
	err = json.Unmarshal(data, &s)
	switch {
	case s.Format > format:
		return s, fmt.Errorf("%s has format %d, and this eksflow reads %d; use the newer eksflow that wrote it", path,
			s.Format, format)
	case err != nil, s.Format < 1:
		return s, fmt.Errorf("%s is damaged; delete that file, which holds no run", path)
	case s.Workers == nil:
		s.Workers = map[string]workerState{}
	}
	return s, nil
}

// save writes the state atomically, so that a power failure leaves the old state or the new one.
func (f Folder) save(s state) error {
	file, err := os.OpenFile(f.path(stateFile+".new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(s), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), f.path(stateFile))
}
