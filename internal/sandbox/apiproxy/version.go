package apiproxy

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"strconv"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"

	"github.com/eksflow/eksflow/internal/sandbox/catalog"
)

// reportEKSVersion makes a /version response name the cluster's minor, which an older server may play, with EKS's build
// suffix. In semver the suffix marks a prerelease, which matters to a chart's kubeVersion.
func reportEKSVersion(resp *http.Response, clusterVersion string) error {
	if path.Clean(resp.Request.URL.Path) != "/version" || resp.StatusCode != http.StatusOK {
		return nil
	}
	upstream := resp.Body
	defer func() { _ = upstream.Close() }()
	var info version.Info
	if err := json.NewDecoder(upstream).Decode(&info); err != nil {
		return err
	}
	built, err := utilversion.ParseGeneric(info.GitVersion)
	if err != nil {
		return err
	}
	info.GitVersion = "v" + built.String() + catalog.BuildSuffix
	if minor := catalog.Minor(clusterVersion); minor > int(built.Minor()) {
		info.GitVersion = "v" + catalog.PatchVersion(clusterVersion) + catalog.BuildSuffix
		info.Minor = strconv.Itoa(minor)
		info.EmulationMinor = info.Minor
		info.MinCompatibilityMinor = strconv.Itoa(minor - 1)
	}
	// A build with a suffix has a minor such as "27+". Newer API servers print the minor from a number.
	if built.Minor() < 33 {
		info.Minor += "+"
	}
	body, err := json.MarshalIndent(info, "", "  ")
	resp.Body = io.NopCloser(bytes.NewReader(body))
	resp.ContentLength = int64(len(body))
	resp.Header.Del("Content-Length")
	return err
}
