// Adds "Find similar cases" to Orthanc Explorer, which runs jQuery 1.7 and jQuery Mobile 1.1.
$.each({ study: "Study", series: "Series", instance: "Instance" }, function (page, key) {
  $("#" + page).live("pagebeforeshow", function () {
    if ($("#cbir-" + page).length) return;
    $("<a>", { id: "cbir-" + page, href: "#", text: "Find similar cases" })
      .insertAfter("#" + page + "-info")
      .buttonMarkup({ icon: "search", theme: "e" })
      .click(function () {
        // Read now, not when the button was made: Explorer reuses a page for every patient.
        var query = new URLSearchParams(window.location.search);
        query.set(key, $.mobile.pageData.uuid);
        window.location.href = "../cbir/app/?" + query;
        return false;
      });
  });
});
