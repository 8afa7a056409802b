package helm

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIndexCannotLeakASecretOrTheRepositoryToken(t *testing.T) {
	find := func(listed string) (string, error) {
		index := "entries: {a: [{name: a, version: 1.0.0, urls: ['" + listed + "']}]}"
		address, _, err := FindInIndex([]byte(index),
			"https://charts.example.com/stable?token=${ssm:/token}", "a", "1.0.0")
		return address, err
	}
	for listed, want := range map[string]string{
		"a.tgz":                           "https://charts.example.com/stable/a.tgz?token=${ssm:/token}",
		"https://other.example.com/a.tgz": "https://other.example.com/a.tgz",
		"//other.example.com/a.tgz":       "https://other.example.com/a.tgz",
	} {
		address, err := find(listed)
		require.NoError(t, err)
		require.Equal(t, want, address)
	}
	_, err := find("https://other.example.com/a.tgz?x=${ssm:/password}")
	require.ErrorContains(t, err, "not a web address")
}

func TestOriginIsSchemeHostAndPort(t *testing.T) {
	const repository = "https://charts.example.com?token=${ssm:/token}"
	for address, want := range map[string]bool{
		"https://charts.example.com/a.tgz":           true,
		"http://charts.example.com/a.tgz":            false,
		"https://charts.example.com:8443/a.tgz":      false,
		"https://charts.example.com.other.net/a.tgz": false,
		"://": false,
	} {
		require.Equal(t, want, SameOrigin(address, repository), address)
	}
}
