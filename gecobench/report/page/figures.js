// A figure enlarges to fill the window.

const enlarged = document.getElementById("enlarged");
const figures = [...document.querySelectorAll("figure")];

follow(["enlarged"], (view) => {
  const figure = figures.find((each) => each.dataset.name === view.get("enlarged"));
  if (!figure) return enlarged.close();
  const image = figure.querySelector("img").cloneNode();
  image.style.setProperty("--usual", `${image.getAttribute("width")}px`);
  enlarged.querySelector("div").replaceChildren(image);
  enlarged.showModal();
  image.parentNode.focus();
});

for (const figure of figures) {
  const enlarge = () => change(figure.closest("[id]").id, { enlarged: figure.dataset.name });
  for (const part of figure.querySelectorAll("img, button")) part.addEventListener("click", enlarge);
}

enlarged.addEventListener("click", () => enlarged.close());
enlarged.addEventListener("close", () => {
  const { place, view } = address();
  if (!enlarged.open && view.has("enlarged")) change(place, { enlarged: null }, { minor: true });
});
