package control

import (
	"os"
	"path/filepath"
	"strings"
)

// EnvFile is in a sandbox's folder while the sandbox is ready. A shell can source it.
const EnvFile = "env"

// ReadEnv returns the environment variables for using the sandbox in dir. It fails until that sandbox is ready.
func ReadEnv(dir string) (map[string]string, error) {
	data, err := os.ReadFile(filepath.Join(dir, EnvFile))
	if err != nil {
		return nil, err
	}
	env := map[string]string{}
	for line := range strings.Lines(string(data)) {
		key, value, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(line, "export ")), "=")
		env[key] = value
	}
	return env, nil
}
