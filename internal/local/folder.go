// Package local runs a Temporal dev server and workers in the background, for
// one person with no server of their own.
//
// Each background process holds a file lock for as long as it lives, so that
// nothing depends on a parent: any command can tell what is running, and start
// what is not. A supervisor does no more than stop them all when they are idle.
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

// format covers the names and contents of all files in the folder. Format 1 had no private network, and its
// workers cannot run what this eksflow starts. It is read as it is, and saved as the present one.
const format = 2

const (
	stateFile = "state.json"
	// cliFile has the temporal CLI's settings for the server.
	cliFile = "temporal.toml"
	// commandsLock is shared by running commands, and exclusive while the supervisor looks or stops.
	commandsLock = "commands.lock"
	// startLock lets one command at a time start processes and write the state.
	startLock = "start.lock"
)

// Folder holds the database, the locks and the logs.
type Folder string

// state is what the last command to start something left for the next.
type state struct {
	Format int `json:"format"`
	// Socket is the way to a server in a private network, and Port to any other.
	Socket string `json:"socket,omitempty"`
	Port   int    `json:"port,omitempty"`
	UIPort int    `json:"uiPort,omitempty"`
	// Workers are by AWS account.
	Workers map[string]workerState `json:"workers,omitempty"`
}

// address is the server's, as a Temporal client takes it. It is empty if no server was ever started.
func (s state) address() string {
	switch {
	case s.Socket != "":
		return (&url.URL{Scheme: "unix", Path: s.Socket}).String()
	case s.Port != 0:
		return loopback(s.Port)
	}
	return ""
}

// DefaultFolder is in the user's state folder.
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
		return fmt.Errorf("make the state folder: %w; set XDG_STATE_HOME to a folder of your own", err)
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
		return s, fmt.Errorf("%s has format %d, and this eksflow reads %d; use the newer eksflow that wrote it", path, s.Format, format)
	case err != nil, s.Format < 1:
		return s, fmt.Errorf("%s is damaged; delete that file, which holds no run", path)
	case s.Workers == nil:
		s.Workers = map[string]workerState{}
	}
	return s, nil
}

// save leaves the old state or the new one, even if the power fails.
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
