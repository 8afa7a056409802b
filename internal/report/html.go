package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // The page needs no file beside it.
	"encoding/base64"
	"html/template"

	"github.com/eksflow/eksflow/internal/text"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
)

// HTML renders a record as one page, whose policy allows its own style sheet and nothing else.
func HTML(record *Record) ([]byte, error) {
	layout, err := template.New("page").Parse(pageHTML)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(pageCSS))
	var out bytes.Buffer
	err = layout.Execute(&out, struct {
		Page                          page
		Style                         template.CSS
		StyleHash, Identities, Footer string
	}{pageOf(record), template.CSS(pageCSS), base64.StdEncoding.EncodeToString(sum[:]), identities, footerOf(record)})
	// Control characters could reorder the words on the page, or command a terminal that prints it.
	return []byte(text.Plain(out.String())), err
}
