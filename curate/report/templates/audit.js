// Filters, sorts and paginates the pairs that curate/leakage/report.py embeds as JSON.
// Corpus text is inserted only as text nodes, so it is never parsed as HTML.
const PAGE_SIZE = 25;
// Control codes, and the bidirectional controls that would reorder the surrounding text.
const CONTROL_CHARACTERS = /[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const getElement = (id) => document.getElementById(id);
// The segments at odd indices are the text that both documents share.
const parseDocument = ([source, id, line, title, segments]) => ({ source, id, line, title, segments });
const pairs = JSON.parse(getElement("data").textContent).map(
  ([[exclusionReason, reasons, jaccard, containment, isEstimated], test, train]) =>
    ({ exclusionReason, reasons, jaccard, containment, isEstimated, test: parseDocument(test), train: parseDocument(train) }),
);
let filteredPairs = [];
let pageStart = 0;
// The `test` and `train` set names of the selected matrix cell.
let selectedCell = null;

function createElement(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.map((child) => (typeof child === "string" ? child.replace(CONTROL_CHARACTERS, "\ufffd") : child)));
  return node;
}

function renderDocument(role, { source, id, line, segments }) {
  const content = segments.join("")
    ? segments.map((segment, index) => (index % 2 ? createElement("mark", "", segment) : segment))
    : ["(no text: a fingerprint)"];
  const label = createElement("div", "soft", `${role}: ${source}, id ${id}, line ${line}`);
  return createElement("div", "", label, createElement("div", "text", ...content));
}

function renderPair(pair) {
  const reason = pair.exclusionReason ? pair.exclusionReason.replaceAll("_", " ") : pair.reasons.join(", ");
  const scores = `${pair.isEstimated ? "≈ " : ""}J ${pair.jaccard.toFixed(2)} C ${pair.containment.toFixed(2)}`;
  const title = pair.test.title || pair.train.title || pair.test.segments.join("").slice(0, 120) || pair.test.id;
  const headerCells = [createElement("span", "", title), createElement("span", "soft", reason), createElement("span", "number", scores)];
  headerCells[2].title = "Jaccard similarity and containment";
  const body = createElement("div", "pair", renderDocument("Test", pair.test), renderDocument("Train", pair.train));
  return createElement("details", "", createElement("summary", "", ...headerCells), body);
}

function renderPage() {
  const pagePairs = filteredPairs.slice(pageStart, pageStart + PAGE_SIZE);
  getElement("list").replaceChildren(...pagePairs.map(renderPair));
  getElement("list").firstChild?.setAttribute("open", "");
  const range = `${pageStart + 1} to ${pageStart + pagePairs.length} of ${filteredPairs.length.toLocaleString("en")} pairs`;
  getElement("count").textContent = filteredPairs.length ? range : "No pair";
  getElement("previous").disabled = pageStart === 0;
  getElement("next").disabled = pageStart + PAGE_SIZE >= filteredPairs.length;
}

// Returns all searchable text of a pair in lower case, and caches it on the pair.
function getSearchText(pair) {
  const listValues = ({ source, id, title, segments }) => [source, id, title, segments.join("")];
  return (pair.searchText ??= [pair.exclusionReason, ...pair.reasons, ...listValues(pair.test), ...listValues(pair.train)].join("\n").toLowerCase());
}

function applyFilters() {
  const searchTerms = getElement("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const showSuspects = getElement("pair-type").value === "suspects";
  const sortDirection = Number(getElement("order").value);
  filteredPairs = pairs
    .filter((pair) => Boolean(pair.exclusionReason) === showSuspects)
    .filter((pair) => !selectedCell || (pair.test.source === selectedCell.test && pair.train.source === selectedCell.train))
    .filter((pair) => searchTerms.every((term) => getSearchText(pair).includes(term)))
    .sort((left, right) => sortDirection * (left.jaccard - right.jaccard));
  getElement("cell-filter").hidden = !selectedCell;
  getElement("cell-filter").textContent = selectedCell ? `${selectedCell.test} from ${selectedCell.train} ✕` : "";
  pageStart = 0;
  renderPage();
}

for (const id of ["search", "pair-type", "order"]) getElement(id).addEventListener("input", applyFilters);
for (const [id, offset] of [["previous", -PAGE_SIZE], ["next", PAGE_SIZE]]) {
  getElement(id).addEventListener("click", () => { pageStart += offset; renderPage(); });
}
// A matrix cell sets the cell filter, and the button clears it.
for (const target of [getElement("cell-filter"), ...document.querySelectorAll("td[data-test]")]) {
  target.addEventListener("click", () => { selectedCell = target.dataset.test ? target.dataset : null; applyFilters(); });
}
if (pairs.every((pair) => pair.exclusionReason)) getElement("pair-type").value = "suspects";
applyFilters();
