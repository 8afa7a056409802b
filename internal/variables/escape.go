package variables

// Escape returns text that expands to s, whatever s holds.
func Escape(s string) string {
	return pattern.ReplaceAllStringFunc(s, func(match string) string {
		if IsReserved(pattern.FindStringSubmatch(match)[2]) {
			return match
		}
		return "$" + match
	})
}
