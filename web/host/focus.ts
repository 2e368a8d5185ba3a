// Moves the focus and the view.

/** Scrolls as little as brings an element into view. A frame that is not in use leaves the page around it alone. */
export function scrollTo(selector: string, takeFocus: boolean): void {
  requestAnimationFrame(() => {
    if (window.parent !== window && !document.hasFocus()) return;
    const element = document.querySelector<HTMLElement>(selector);
    element?.scrollIntoView({ block: "nearest" });
    if (takeFocus) element?.focus({ preventScroll: true });
  });
}

/** Moves the focus to the next or the previous of the elements around it. */
export function moveFocus(by: number): void {
  const siblings = [...(document.activeElement?.parentElement?.children ?? [])] as HTMLElement[];
  const at = siblings.findIndex((element) => element === document.activeElement);
  siblings.at((at + by) % siblings.length)?.focus();
}
