// Returns what is wrong with the page that is open.
(() => {
  const faults = [];
  const name = element => element.outerHTML.slice(0, 120);
  if (window.ran || document.querySelector("body script, [onerror]")) faults.push("a letter's text became markup");
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  if (document.querySelectorAll("h1").length !== 1) faults.push("it has not one h1");
  if (getComputedStyle(document.body).marginTop !== "0px") faults.push("the style sheet is not in force");
  for (const card of document.querySelectorAll(".card, .tiles")) {
    if (card.scrollWidth > card.clientWidth + 1) faults.push("cut off: " + name(card));
  }
  for (const control of document.querySelectorAll("input:not([type=hidden]), select, textarea, button, a")) {
    if (!(control.labels?.length || control.ariaLabel || control.matches("a, button") && control.textContent.trim())) faults.push("no label: " + name(control));
  }

  // WCAG 2 asks for a contrast of 4.5 in text.
  const luminance = colour => colour.match(/[\d.]+/g).slice(0, 3).map(n => n / 255)
    .reduce((sum, c, i) => sum + [0.2126, 0.7152, 0.0722][i] * (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4), 0);
  const behind = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  for (const element of document.body.querySelectorAll("*")) {
    if (element.checkVisibility() && [...element.childNodes].some(node => node.nodeType === Node.TEXT_NODE && node.data.trim())) {
      const style = getComputedStyle(element);
      const [a, b] = [luminance(element.matches("text") ? style.fill : style.color), luminance(behind(element))];
      if ((Math.max(a, b) + 0.05) / (Math.min(a, b) + 0.05) < 4.5) faults.push("too faint: " + name(element));
    }
  }
  return faults.slice(0, 5);
})()
