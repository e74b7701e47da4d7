// Package browsertest drives headless Chromium for tests, and skips them where
// there is none.
package browsertest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

const patience = 2 * time.Minute

// Page is a browser's one tab. A script's uncaught exception fails the test, as
// does anything that the page's security policy blocks.
type Page struct {
	tb  testing.TB
	ctx context.Context
}

// Chromium returns the browser's program.
func Chromium(tb testing.TB) string {
	tb.Helper()
	if testing.Short() {
		tb.Skip("starts a browser")
	}
	path, err := exec.LookPath(cmp.Or(os.Getenv("SWARM_TEST_CHROMIUM"), "chromium"))
	if err != nil {
		tb.Skip("install chromium, or set SWARM_TEST_CHROMIUM to it or to Chrome")
	}
	return path
}

// Start opens a browser that resolves names under .test to loopback, and no others. Beside
// loopback, it reaches only the given addresses.
func Start(tb testing.TB, addresses ...string) *Page {
	tb.Helper()
	path := Chromium(tb)
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path),
		chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE "+strings.Join(append(addresses, "127.0.0.1"), ", EXCLUDE ")),
	})...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, drained := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(drained)
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Source == "security" {
				tb.Errorf("the page reported: %v", m)
			}
		}
	}()
	tb.Cleanup(func() {
		closeTab()
		closeBrowser()
		<-drained
	})
	p := &Page{tb, ctx}
	p.Screen(1400, 900, false)
	return p
}

func run[T any](p *Page, what string, action chromedp.Action[T]) T {
	p.tb.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, 2*patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		p.tb.Fatalf("%s: %v", what, err)
	}
	return result
}

// Open loads a URL.
func (p *Page) Open(url string) {
	p.tb.Helper()
	run(p, "opening "+url, chromedp.Navigate(url))
}

// Screen sets the window's size and the system's colour scheme, and waits for the page to be redrawn.
func (p *Page) Screen(width, height int64, dark bool) {
	p.tb.Helper()
	scheme := emulation.MediaFeature{Name: "prefers-color-scheme", Value: "light"}
	if dark {
		scheme.Value = "dark"
	}
	if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{&scheme}}); err != nil {
		p.tb.Fatal(err)
	}
	run(p, "resizing", chromedp.EmulateViewport(width, height))
	Eval[bool](p, "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))")
}

// Eval returns the value of a JavaScript expression, or of the promise it gives.
func Eval[T any](p *Page, expression string) T {
	p.tb.Helper()
	return run(p, expression, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Wait returns once a JavaScript expression is true.
func (p *Page) Wait(condition string) {
	p.tb.Helper()
	for start := time.Now(); !Eval[bool](p, "Boolean("+condition+")"); time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > patience {
			p.tb.Fatalf("%s never held; the page says:\n%s", condition, Eval[string](p, "document.body.innerText"))
		}
	}
}

// SetHidden minimises the window or restores it, and waits until the page knows.
func (p *Page) SetHidden(hidden bool) {
	p.tb.Helper()
	state := browser.WindowStateNormal
	if hidden {
		state = browser.WindowStateMinimized
	}
	window, err := chromedp.Call(p.ctx, browser.GetWindowForTarget, browser.GetWindowForTargetParams{})
	if err == nil {
		_, err = chromedp.CallBrowser(p.ctx, browser.SetWindowBounds, browser.SetWindowBoundsParams{WindowID: window.WindowID, Bounds: &browser.Bounds{WindowState: state}})
	}
	if err != nil {
		p.tb.Fatal(err)
	}
	p.Wait(fmt.Sprint("document.hidden == ", hidden))
}

// Press types keys, as chromedp's kb package names them.
func (p *Page) Press(keys string) {
	p.tb.Helper()
	run(p, "typing", chromedp.KeyEvent(keys))
}

// Print returns the page as a PDF, and saves it beside the screenshots.
func (p *Page) Print(name string) []byte {
	p.tb.Helper()
	pdf := run(p, "printing", chromedp.PrintToPDF())
	p.save(name+".pdf", func() []byte { return pdf })
	return pdf
}

// Screenshot saves the whole page as name.png in the folder SWARM_TEST_SCREENSHOTS, if that is set.
func (p *Page) Screenshot(name string) {
	p.tb.Helper()
	p.save(name+".png", func() []byte { return run(p, "screenshot", chromedp.FullScreenshot(100)) })
}

func (p *Page) save(name string, content func() []byte) {
	if dir := os.Getenv("SWARM_TEST_SCREENSHOTS"); dir != "" {
		if err := os.WriteFile(filepath.Join(dir, name), content(), 0o644); err != nil {
			p.tb.Fatal(err)
		}
	}
}
