package harness

// Done is closed when the app gets no more deliveries, as after a lost connection.
func (a *App) Done() <-chan struct{} { return a.done }
