package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // The page is self-contained.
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

// HTML renders a record as one page. Its Content-Security-Policy allows only its own style sheet.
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
	}{
		pageOf(record), template.CSS(pageCSS), base64.StdEncoding.EncodeToString(sum[:]), identitiesNote,
		footerOf(record),
	})
	// Control characters could reorder the page's text, or be interpreted by a terminal that prints it.
	return []byte(text.Sanitize(out.String())), err
}
