package scout

// Scout watches the sources that have a management URL.
type Scout struct{ reports []Report }

// Reports returns the latest look at each of them, without I/O.
func (s *Scout) Reports() []Report { return s.reports }
