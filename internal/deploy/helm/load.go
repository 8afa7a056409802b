package helm

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"

	"github.com/eksflow/eksflow/internal/config/strict"
)

// maxNesting limits the depth of subcharts. It also stops a symlink loop, or an archive that contains itself.
const maxNesting = 10

var (
	// parsedOnLoad are the files that Helm's loader parses, in a chart and in its subcharts.
	parsedOnLoad    = regexp.MustCompile(`^(charts/[^/]+/)*(values\.yaml|(Chart|requirements)\.(yaml|lock))$`)
	packedSubchart  = regexp.MustCompile(`^(charts/[^/]+/)*charts/[^/]+\.tgz$`)
	subchartsFolder = regexp.MustCompile(`^(charts/[^/]+/)*charts(/[^/]+)?$`)

	errNesting = fmt.Errorf("its subcharts are nested more than %d levels deep", maxNesting)
)

// loadArchive loads a chart archive, after checking that its YAML anchors would not exhaust memory.
func loadArchive(data []byte) (*chart.Chart, error) {
	files, err := loader.LoadArchiveFiles(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if err := checkAnchors(new(strict.Anchors), files, 0); err != nil {
		return nil, err
	}
	return loader.LoadFiles(files)
}

// loadPath is loadArchive for a local folder or archive.
func loadPath(name string) (*chart.Chart, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	var files []*loader.BufferedFile
	if info.IsDir() {
		files, err = readFilesToCheck(os.DirFS(name), ".", 0)
	} else {
		files, err = readArchiveFiles(name)
	}
	if err == nil {
		err = checkAnchors(new(strict.Anchors), files, 0)
	}
	if err != nil {
		return nil, err
	}
	return loader.Load(name)
}

func readArchiveFiles(archive string) ([]*loader.BufferedFile, error) {
	file, err := os.Open(archive)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	files, err := loader.LoadArchiveFiles(file)
	if err != nil {
		return nil, fmt.Errorf("it is neither a chart's folder nor its archive: %w", err)
	}
	return files, nil
}

// readFilesToCheck returns the files in a chart folder that checkAnchors needs. It follows symlinks, as Helm does.
func readFilesToCheck(root fs.FS, dir string, depth int) (files []*loader.BufferedFile, err error) {
	if depth > 2*maxNesting {
		return nil, errNesting
	}
	entries, err := fs.ReadDir(root, dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		var more []*loader.BufferedFile
		switch info, unreadable := fs.Stat(root, name); {
		case unreadable != nil: // Helm reports it, unless .helmignore has it.
		case info.IsDir() && subchartsFolder.MatchString(name):
			more, err = readFilesToCheck(root, name, depth+1)
		case !info.Mode().IsRegular(), info.Size() > loader.MaxDecompressedFileSize: // Helm reports these too.
		case parsedOnLoad.MatchString(name), packedSubchart.MatchString(name):
			more = []*loader.BufferedFile{{Name: name}}
			more[0].Data, err = fs.ReadFile(root, name)
		}
		if err != nil {
			return nil, err
		}
		files = append(files, more...)
	}
	return files, nil
}

func checkAnchors(anchors *strict.Anchors, files []*loader.BufferedFile, depth int) error {
	if depth > maxNesting {
		return errNesting
	}
	for _, file := range files {
		var err error
		if parsedOnLoad.MatchString(file.Name) {
			err = anchors.Check(file.Data)
		} else if packedSubchart.MatchString(file.Name) {
			// Helm reports an archive that it cannot read, or skips it.
			inner, _ := loader.LoadArchiveFiles(bytes.NewReader(file.Data))
			err = checkAnchors(anchors, inner, depth+1)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	return nil
}
